def damaged(whole, rng):
    """Perhaps cut short, and with a few bytes changed, mostly to ones that mean something in text formats."""
    data = bytearray(whole[: rng.choice([len(whole), len(whole), rng.randrange(1, len(whole))])])
    for _ in range(rng.choice([1, 4, 20])):
        data[rng.randrange(len(data))] = rng.choice(b'0919-,."\n[]{}:<(\0\xff')
    return bytes(data)
