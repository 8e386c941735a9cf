"""The fast path: complete binary rows, in one order, without alpha.

These kernels are bound by loads, not arithmetic, so they are arranged to need few. They take a
chunk of 4 positions at a time, for a panel of 64 rows. A row's pattern is its bits in the chunk.
Rows whose pattern is zero keep their `h`, and go through a small matrix product. Each other row
keeps its state in registers across the chunk.

Column k is input row k and output k. `panels` states the shapes.
"""
