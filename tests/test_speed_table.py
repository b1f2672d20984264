from benchmarks.rows import at_most, faster
from benchmarks.speed import HEADER, line, rewritten


def test_a_group_is_rewritten_alone_and_in_its_place():
    page = f"Before\n\n{HEADER}| loop | old |\n| loop | older |\n| race | kept |\n\n| other |\n"
    for group, row in (
        ("loop", at_most("A", 450, "B", 200, 2)),
        ("slot", faster("C", 50, "D", 2e5, 3)),
    ):
        page = rewritten(page, group, [line(group, row)])
    assert page == (
        f"Before\n\n{HEADER}"
        "| slot | C | 50.0 µs | D | 0.20 s | 4000.00x faster | 3x | yes |\n"
        "| loop | A | 450 µs | B | 200 µs | 2.25x | at most 2x | no |\n"
        "| race | kept |\n\n| other |\n"
    )
