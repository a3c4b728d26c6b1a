python3 style_check.py pricing.py
