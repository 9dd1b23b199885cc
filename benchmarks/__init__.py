"""Benchmarks of accuracy, speed and memory. Run `python -m benchmarks --help` from the checkout.

To add one, write a generator of `Row`s in any module of this package. It is found without being
listed anywhere, and its docstring is printed above its table as the method::

    from benchmarks.harness import Row, Run, at_most, benchmark

    @benchmark
    def small_error(run: Run) -> Iterator[Row]:
        '''What is measured, and how.'''
        yield Row("Relative error", measure(rows=run.size(5000, quick=200)), at_most(0.01))
"""

import os

# These hold OpenBLAS to kernels that may not suit the processor, which slows the peers and not us.
# It reads them when NumPy is first imported.
for _name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
    os.environ.pop(_name, None)
