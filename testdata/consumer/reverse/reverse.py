def reverse(x):
    return x[::-1]
