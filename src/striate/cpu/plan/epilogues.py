"""The element-wise nodes that a convolution computes before it stores, such as its bias and activation."""

from collections.abc import Iterable, Mapping

from striate.graph import Cast, Elementwise, Node

LONGEST = 12  # nodes: enough for batch norm, a residual sum and an activation


class Epilogues:
    def __init__(
        self, convolutions: Iterable[Node], readers: Mapping[Node, list[Node]], roots: set[Node]
    ) -> None:
        self._readers, self._roots = readers, roots
        self.members: set[Node] = set()
        self.ending_at: dict[Node, Node] = {}  # the convolution, by the last node of its epilogue
        # Where two convolutions are added, the later one takes the sum, so that neither has to wait.
        for head in sorted(convolutions, key=lambda node: -node.serial):
            chain = self._chain(head)
            self.ending_at[chain[-1]] = head
            self.members.update(chain)

    def _chain(self, head: Node) -> list[Node]:
        """The longest run of nodes from the convolution on, of which others read only the last."""
        chain, length = [head], 1
        waiting: set[Node] = set()  # the readers of the chain that are not in it
        while chain[-1] not in self._roots and len(chain) < LONGEST:
            waiting.update(self._readers[chain[-1]])
            node = min(waiting, key=lambda reader: reader.serial)
            is_elementwise = isinstance(node.op, Elementwise | Cast) and node.shape == head.shape
            if not is_elementwise or node in self.members:
                break
            waiting.remove(node)
            chain.append(node)
            if not waiting and node.dtype == head.dtype:
                length = len(chain)
        return chain[:length]
