def mask(number):
    return number[-4:].rjust(len(number), "*")
