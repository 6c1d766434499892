"""Lists, dicts, sets and deques that data steers, held in growable buffers.

A container starts as a plain Python object that holds stand-ins, which is best while its structure is static. When a
compiled loop changes its size, or data indexes it, the expression that made it is *promoted*, and capture starts again
with a stand-in from this package there.

- `schemas` infers the type of the items from every store, over as many captures as that takes.
- `columns` holds items of a type as a struct of arrays, and `array_columns` does so for items that are arrays.
- `pools` owns the memory of one container, or of all those that are items of another, and `base` has what all share.
- `sequence`, `lists`, `tuples`, `deques`, `heaps`, `dicts` and `sets` have Python's methods. Their inner loops are in
  `ordering`, `sorts` and `hashing`. Those that call the user's code are in `in_python`, which is interpreted like that.
- `objects` holds the objects of a class in one pool, where they are items that change.
- `joins` makes arrays of lists, and `promotion` makes a stand-in of a plain container.
- `borrowing` fills one from a container of the caller's, by way of `flattening`. A list of the caller's that is only
  appended to needs no copy, and is `appended`.
"""
