"""Prints the seconds that a run's model takes over its test split, without the imports."""

import sys
import time

import trainer

if __name__ == "__main__":
    model = trainer.open_model(sys.argv[1])
    start = time.perf_counter()
    trainer.evaluate(model)
    print(time.perf_counter() - start)
