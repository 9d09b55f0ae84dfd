"""Every use of a private part of TensorFlow or Keras, and every patch of another library.

A file named `patch_*` replaces something in a library. The others only read or call it.
tests/worker/test_tf_private.py holds each assumption against the installed version.

A script must be the first to import TensorFlow. So this file does not import it, and neither do
`patching` and the patches of Keras and of Python's own modules.
"""
