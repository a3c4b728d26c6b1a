def discounted(cents, percent):
    return max(cents - cents * percent // 100, 0)
