"""How Python values pass through loops and branches that run in compiled code.

The graph knows only memory, so a variable that changes in a region goes through a cell (`cells`, typed by `kinds`).
Where no cell can hold it, it stays a choice between values (`deferred`), and the statements that read it are captured
for each. `branches` and `merging` do this for `if`; `rolling`, `carried` and `carrier` for loops.

A cell holds a copy of an array, where Python holds the array itself. The two are marked as aliases (`sharing`), and if
the program could tell them apart, capture starts again and takes a slower, exact way at that site.
"""
