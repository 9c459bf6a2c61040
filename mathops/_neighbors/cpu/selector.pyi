class Selector:
    threads: int
