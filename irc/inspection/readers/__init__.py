"""One reader of outlines per framework. A vertex with no op is an input or a weight that the file counts as no node."""
