"""The families of statements. Where two claim the same phrase, the earlier is asked first."""

from ..family import Family
from ..usage.views import AccountUsage
from .alterations import Alterations
from .changes import Changes
from .columns import Columns
from .containers import Containers
from .copies import Copies
from .data_metrics import DataMetrics
from .error_tables import ErrorTables
from .inserts import Inserts
from .metadata import Metadata
from .pipes import Pipes
from .policies import Policies
from .privileges import Privileges
from .procedures import Procedures
from .roles import Roles
from .selects import Selects
from .sessions import Sessions
from .staged import Staged
from .stages import Stages
from .streams import Streams
from .tables import Tables
from .tags import Tags
from .tasks import Tasks
from .time_travel import TimeTravel

FAMILIES: list[type[Family]] = [
    Privileges,
    Selects,
    Inserts,
    Changes,
    Tables,
    Alterations,
    Containers,
    Sessions,
    Metadata,
    Streams,
    TimeTravel,
    Roles,
    Tags,
    Policies,
    Columns,
    ErrorTables,
    DataMetrics,
    Procedures,
    Tasks,
    AccountUsage,
    Stages,
    Staged,
    Pipes,
    Copies,
]
