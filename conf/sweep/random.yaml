method: random
