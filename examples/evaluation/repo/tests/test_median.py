import median  # type: ignore[import]


def test_an_odd_count_gives_the_middle_value() -> None:
    assert median.median([9, 1, 5]) == 5


def test_an_even_count_gives_the_mean_of_the_middle_two() -> None:
    assert median.median([4, 1, 3, 2]) == 2.5
