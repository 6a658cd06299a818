"""The operations of `kernels`, each as one Triton kernel with the same name and arguments.

Triton's interpreter runs programs one after another, and so cannot show a break of these rules:

- No program reads what another program of its launch writes. Only the rows that pad a batch write to the same place,
  the scratch slot, whose contents nobody uses.
- An offset that grows with the batch or the slots has 64 bits. The grid's second and third axes stay below 65,536.
- Triton compiles again when an integer becomes 1 or a multiple of 16. So an integer that a request can change is
  listed in `do_not_specialize`, unless it is a multiple of a layer's width.
- `tl.dot` gets sides of 16 or more, and never rounds float32 to TF32.
"""
