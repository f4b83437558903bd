repeats: 3
infer: false
