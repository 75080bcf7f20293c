"""A Griffe extension that prepares the docstrings for the reference pages."""

import re

import griffe

_EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)

griffe.stdlib_decorators["pyrandomforest._util.fields.cached_field"] = {"property"}


class PlainDocstrings(griffe.Extension):
    def on_instance(self, *, obj, **_):
        """Fence the examples, since Markdown would read `>>>` as a quotation."""
        if obj.docstring:
            fenced = _EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
            obj.docstring.value = fenced.replace("<BLANKLINE>", "")

    def on_function_instance(self, *, func, **_):
        """Leave out the arguments' types. Most are `Any`, and the sentences say what they take."""
        for parameter in func.parameters:
            parameter.annotation = None

    def on_attribute_instance(self, *, attr, **_):
        """Fetch the text of a field that a call makes, which the source alone does not show."""
        if attr.docstring is None and str(attr.value).startswith(("property(", "_field(")):
            text = griffe.dynamic_import(attr.path).__doc__
            attr.docstring = griffe.Docstring(text, parent=attr) if text else None
