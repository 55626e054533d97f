"""What a tool can watch of a running pipeline."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass


class Observer:
    """Watches the passes that run. A skipped pass is not shown, and nor are the planner's trials."""

    def before(self, step: ModulePass, module: ModuleOp) -> None: ...

    def after(self, step: ModulePass, module: ModuleOp, changed: bool) -> None: ...

    def crashed(self, step: ModulePass, error: Exception) -> None:
        """`step` raised `error`, which is about to be raised again."""

    def entered(self, pipeline: str, module: ModuleOp) -> None:
        """A named pipeline is about to run its passes."""

    def left(self, pipeline: str, module: ModuleOp) -> None: ...
