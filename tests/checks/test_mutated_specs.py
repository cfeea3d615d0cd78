"""Randomly mutated bundled specs. Each must pass or raise an InputError with a line number, and nothing else."""

import random
import re

import pytest

from pinnspec.checks import check, describe_terms
from pinnspec.errors import InputError
from pinnspec.spec.document import load, load_text
from pinnspec.spec.examples import find_examples

TOKENS = (
    "0 1 -1 2.5 1e308 1e-300 .nan .inf null true x y t u u_x u_t u_tt u_n pi boundary walls and or not network "
    "[] {} [x] [0,1] {a:1} '' ' \" * & ! # | > % @ : - , ( ) [ ] = < ^ / \t é log(x) 1/x where(x<0.5,1,2) sign(u)"
)


def mutate_spec(rng, text):
    lines = [line for line in text.splitlines() if not line.startswith("#")]
    line_index = rng.randrange(len(lines))
    match rng.randrange(8):
        case 0:
            del lines[line_index]
        case 1:
            lines.insert(rng.randrange(len(lines)), lines[line_index])
        case 2:
            lines[line_index] = (
                lines[line_index][1:]
                if rng.random() < 0.5
                else lines[line_index][: rng.randint(0, len(lines[line_index]))]
            )
        case 3:
            lines[line_index] = f"{lines[line_index].partition(':')[0]}: {rng.choice(TOKENS.split(' '))}"
        case _:
            if matches := list(re.finditer(r"[\w.]+(?![\w.]*:)", lines[line_index])):
                token_match = rng.choice(matches)
                choices = TOKENS.split(" ") if rng.random() < 0.5 else re.findall(r"[\w.]+", "\n".join(lines))
                lines[line_index] = (
                    lines[line_index][: token_match.start()]
                    + rng.choice(choices)
                    + lines[line_index][token_match.end() :]
                )
    return "\n".join(lines)


@pytest.mark.parametrize("name", [name for name in find_examples() if not name.startswith("paper")])
def test_mutated_specs(name):
    rng = random.Random(name)
    document = load(name)
    for _ in range(20):
        text = mutate_spec(rng, document.text)
        try:
            descriptions = describe_terms(check(load_text(text, files=document.files)))
        except InputError as error:
            assert all(diagnostic.line >= 1 or diagnostic.file in document.files for diagnostic in error.remarks), (
                text,
                error,
            )
        else:
            assert all(entry.latex and entry.location_description for entry in descriptions), text
