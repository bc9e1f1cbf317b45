"""Reads freshly drawn digits with the compiled classifier. `make demo` compiles it and runs this."""

import digits_numpy
from handwriting import SIDE, sample

SHOWN = 5


def main() -> None:
    images, digits = sample(1000, seed=2)
    probabilities = digits_numpy.run({"image": images})["probabilities"]
    guesses = probabilities.argmax(1)
    for row in range(SIDE):
        print("".join("#" if ink > 0.5 else " " for image in images[:SHOWN] for ink in image[row, :, 0]))
    print("".join(f"{guesses[i]} ({probabilities[i].max():.0%})".center(SIDE) for i in range(SHOWN)))
    print(f"\nread {(guesses == digits).sum()} of {len(digits)} digits correctly")


if __name__ == "__main__":
    main()
