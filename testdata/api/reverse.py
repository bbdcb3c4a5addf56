def reverse(x, scale):
    return scale * x[::-1]
