"""A bare hello world, whose start is all the launcher's."""


def main() -> None:
    print("Hello World!")
