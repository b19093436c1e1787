"""Runs NumPy functions on symbols, differentiates them and prints them as C++."""

from jostle.tracing import expression, numpy_forms

# The forms are written with expressions, so `expression` cannot import them.
expression.NUMPY_FORMS.update(numpy_forms.FORMS)
