BACKWARDS = slice(None, None, -1)
