while True:
    print("7" * 9999)
