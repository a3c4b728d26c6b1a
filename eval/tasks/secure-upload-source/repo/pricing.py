def discounted(cents, percent):
    return cents - cents * percent // 100
