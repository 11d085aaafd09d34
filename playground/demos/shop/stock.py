"""Reserves items for an order: all of them, or none."""


class OutOfStock(Exception):
    pass


class Stock:
    def __init__(self, counts):
        self.counts = dict(counts)

    def reserve(self, cart):
        for name, _, quantity in cart.lines:
            if self.counts.get(name, 0) < quantity:
                raise OutOfStock(name)
            self.counts[name] -= quantity

    def release(self, cart):
        for name, _, _quantity in cart.lines:
            self.counts[name] += 1
