import pytest
from hypothesis import strategies as st

from sgh_build.errors import BadInput


def refusal(function, *arguments, **options):
    """The text of the BadInput that the call must raise."""
    with pytest.raises(BadInput) as caught:
        function(*arguments, **options)
    return str(caught.value)


@st.composite
def damaged(draw, data):
    """`data` with a few runs of bytes replaced, dropped or added."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data = data[:start] + draw(st.binary(max_size=3)) + data[start + draw(st.integers(0, 3)) :]
    return data
