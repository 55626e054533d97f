"""The steps from a kernel's outline to its words. Each is a plain function, and `wrappers` makes passes of them."""
