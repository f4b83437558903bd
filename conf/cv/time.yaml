scheme: time
