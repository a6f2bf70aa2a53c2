# The interactor rejects it too, but only because it has crashed.
print(1000 // 0)
