# NVIDIA's load tester, which the tests run against despina. It needs a newer glibc than many machines
# have, so pip is told not to mind, and it runs under this sysroot's loader.
channels:
  - conda-forge
dependencies:
  - sysroot_linux-64 =2.39
  - libstdcxx
  - python =3.12
  - pip
  - pip:
      - --platform=manylinux_2_38_x86_64
      - --no-deps
      - --target=opt
      - --upgrade
      - perf-analyzer ==2.60.0
