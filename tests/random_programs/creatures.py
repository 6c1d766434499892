"""The classes of the `agents` family."""

from tests.object_state import Box


class Ant(Box):
    pace = 1

    def __init__(self, x, place=None):
        self.x, self.n = x, 0
        if x > 5:
            self.state = "busy"
        else:
            self.state = "idle"
        self.seen, self.place, self.friend = [], place, None

    @property
    def load(self):
        return self.n % 3 + len(self.seen)

    def move(self, by):
        self.x = (self.x + by * self.pace) % 16
        return self


class Queen(Ant):
    pace = 2

    def move(self, by):
        self.n += 1
        return super().move(-by)
