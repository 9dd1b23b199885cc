"""Wide instructions occur only in functions that are named for their instruction set.

Any other function may have copies in several objects, of which the linker keeps any one. The one
argument is a build folder, which GCC or Clang has filled for x86-64. It needs objdump.
"""

import re
import subprocess
import sys
from pathlib import Path

# All of AVX begins with v, and the masks of AVX-512 with k. The rest are BMI's.
WIDE = re.compile(r"\t(v\w+|k\w+|andn|bextr|bls\w+|bzhi|mulx|pdep|pext|rorx|s[ah][lr]x)\b")


def wide_functions(path):
    command = ["objdump", "--disassemble", "--no-show-raw-insn", path]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    parts = re.split(r"(?m)^[0-9a-f]+ <(.*)>:$", text)
    return [name for name, code in zip(parts[1::2], parts[2::2], strict=True) if WIDE.search(code)]


def main(folder):
    proper, stray = 0, []
    objects = (
        path for end in ("o", "obj") for path in Path(folder).glob(f"CMakeFiles/*.dir/**/*.{end}")
    )
    for path in objects:
        own = re.search(r"bayesmf_(avx\d+)\.dir", path.as_posix())
        for name in wide_functions(path):
            if own and own[1] in name:
                proper += 1
            else:
                stray.append(f"{path.name}: {name}")
    if stray or not proper:
        sys.exit("\n".join([f"{proper} wide kernels, and these others:", *stray]))
    print(f"Wide instructions are in {proper} kernels, and nowhere else.")


if __name__ == "__main__":
    main(sys.argv[1])
