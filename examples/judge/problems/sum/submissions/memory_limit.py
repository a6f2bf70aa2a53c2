a, b = map(int, input().split())
print(len(b"x" * a) + b)
