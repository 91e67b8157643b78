import doctest
import re
from pathlib import Path

import fusewright

ROOT = Path(__file__).parents[2]


def test_the_pages_examples_give_what_it_shows(monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"^```pycon\n(.*?)^```", Path("docs/python.md").read_text(), re.MULTILINE | re.DOTALL)
    test = doctest.DocTestParser().get_doctest("\n".join([fusewright.__doc__, *blocks]), {}, "python.md", None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert not failed and attempted > len(blocks) > 0
