"""The example column type of docs/develop/extending.md."""

import numpy as np

from nadekit._frames.cells import Cells
from nadekit._rows import Variable
from nadekit._schema.columns.base import ModelledColumn


class WeekdayColumn(ModelledColumn):
    """The seven days of the week, in any case."""

    kind = "weekday"
    days = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

    @property
    def variable(self):
        return Variable(7, has_blank=self.has_blank)

    def encode(self, cells):
        labels, index = cells.factorize()
        codes = [self.days.index(label.lower()) for label in labels]
        return np.array([*codes, self.variable.blank_code], np.int16)[index], None

    def decode(self, codes, x):
        blank = (codes < 0) | (codes == 7)
        labels = np.array(self.days, object)
        return Cells(self.name, "string", labels, blank, np.where(blank, -1, codes))
