"""Reading a report as its reader would."""

import shlex
from html.parser import HTMLParser


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.words, self.commands = [], [], [], []
        self.feed(path.read_text())
        self.text = " ".join("".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        self.words.append("" if tag in ("b", "span") else " ")

    def handle_data(self, data):
        if self.tags[-1:] == ["code"] and self.words[-1] == " " and data.startswith("mad "):
            self.commands.append(shlex.split(data)[1:])
        self.words.append(data)


def answers(right, agents=3, rounds=2, problems=4):
    """Problems of which every seat has the first `right` right."""
    return {str(n): [[1 if n < right else 2] * agents] * rounds for n in range(problems)}
