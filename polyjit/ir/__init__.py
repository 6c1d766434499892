"""The data that the stages hand to each other: sizes, the array graph and the loop tree."""
