method: greedy
