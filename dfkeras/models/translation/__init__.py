"""The families that translate between unpaired sets of pictures, and DCGAN. Networks work in [-1, 1]."""
