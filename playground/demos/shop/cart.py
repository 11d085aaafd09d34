"""Totals an order. All amounts are whole cents."""

COUPONS = {"WELCOME": 10, "HALF": 50}  # Percent off.
FREE_SHIPPING_FROM = 5000
SHIPPING = 499


class Cart:
    def __init__(self, lines=[]):
        self.lines = lines
        self.coupons = []

    def add(self, name, price, quantity=1):
        self.lines.append((name, price, quantity))

    def use_coupon(self, code):
        if code in COUPONS:
            self.coupons.append(code)

    def subtotal(self):
        return sum(price * quantity for _, price, quantity in self.lines)

    def total(self):
        amount = self.subtotal()
        for code in self.coupons:
            amount -= amount * COUPONS[code] / 100
        if amount > FREE_SHIPPING_FROM:
            return amount
        return amount + SHIPPING

    def average_price(self):
        return self.subtotal() // len(self.lines)
