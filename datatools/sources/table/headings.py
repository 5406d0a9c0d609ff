"""The patterns of the column headings that identify a column's role."""

import re

PATH_HEADING = re.compile(r"(?i)(image|img|file)[ _-]?(id|name|path|file)?|path|name|id(_code)?")
LABEL_HEADING = re.compile(
    r"(?i)(label|class|category|target)(e?s)?[ _-]?(name|id|index|idx)?|categories|y"
)
SPLIT_HEADING = re.compile(r"split|set|subset|partition|data[ _]?set", re.IGNORECASE)
ROW_NUMBER_HEADING = re.compile(r"(?i)|id|index|idx|no\.?|nr\.?|#|row|unnamed: 0")
