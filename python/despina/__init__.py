"""The parts of despina that need Python. The server itself loads none of them."""
