def counting(rng, n):
    return {"x": rng.permutation(n).astype("float32")}
