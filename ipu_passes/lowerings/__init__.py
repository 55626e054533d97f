"""One module for each operator's lowering, and the interface that they and plug-ins are written against."""
