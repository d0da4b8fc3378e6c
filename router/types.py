"""Every type that a public method takes or returns, for annotations and `isinstance`.

Where two types share a name, the one of the tools keeps it here and the other has a longer one.
"""

from router.admin.inventory import Inventory
from router.admin.keys import ApiKeys
from router.audit.archive.archives import ArchiveReport, Archives
from router.audit.archive.files import Archive
from router.audit.bundles import Bundle
from router.audit.chain import Checkpoint
from router.audit.feed import SealedRecord
from router.audit.holds import Hold, Holds
from router.audit.log import AuditLog
from router.audit.records import Record
from router.audit.retention import Erasure
from router.audit.rotation import Rotation
from router.audit.verification import Fault, Verification
from router.client.asynchronous import AsyncConversation, AsyncToolbox
from router.client.conversation import RemoteConversation
from router.client.graph import RemoteGraph
from router.client.remote import RemoteRouter
from router.client.toolbox import RemoteToolbox
from router.compliance.listing import Page as AuditPage
from router.compliance.standing import Standing
from router.credentials.signers import Signing
from router.exact.typed import File
from router.facade.catalog_file import CatalogFile
from router.facade.compliance import Compliance
from router.facade.conversation import Conversation
from router.facade.editing import ApiDraft, DraftPreview, Editing
from router.facade.events import Events
from router.facade.graph_tools import GraphTools
from router.facade.limits import Limits
from router.facade.notebook import Notebook
from router.facade.oversight import Approvals, Suspensions
from router.facade.policies import Policies
from router.facade.review import Review
from router.facade.router import Router
from router.facade.submissions import Checked, CheckedOperation, Mapped, Submissions
from router.facade.toolbox import Toolbox
from router.facade.workflows import Workflows
from router.fakes.messages import Request
from router.ingest.authoring.inferred_entries import InferredEntry
from router.ingest.authoring.lint import Finding as LintFinding
from router.ingest.authoring.lint import Lint, Linted
from router.ingest.authoring.provenance import ApiSource
from router.ingest.publish.submissions import Problem as SourceProblem
from router.keyring import KeyInfo
from router.model.call_context import CallContext
from router.model.caller import Caller
from router.model.changes import (
    Change,
    CredentialGrant,
    Diff,
    Impact,
    Item,
    Proposal,
    ProposedWorkflow,
    Submission,
    Synced,
    SyncOutcome,
    SyncReport,
    VersionInfo,
)
from router.model.clock import Clock
from router.model.compliance import (
    Activity,
    AuditFilters,
    Chapter,
    Check,
    Denial,
    DeprecatedUsage,
    DisclosedRecord,
    MoneyMoved,
    Reach,
    RepeatedSequence,
    Replay,
    Run,
    Scope,
    Simulation,
    Spend,
    Story,
    SubjectAccess,
    UnsettledRequest,
    Usage,
)
from router.model.compliance import Change as SimulatedChange
from router.model.compliance import Finding as ReplayFinding
from router.model.conversations import Pending, Turn
from router.model.estate import (
    ApiWithPersonalData,
    DeprecatedInUse,
    DuplicateApis,
    Estate,
    SoleProvider,
    UnservedRequest,
    UnusedApi,
)
from router.model.evaluation import Evaluation, Miss
from router.model.events import DestinationStatus
from router.model.governance import (
    Approval,
    ApprovalStatus,
    ApproverChoices,
    Consent,
    Decision,
    PolicyReport,
    Rejection,
    Suspension,
    TotalUsage,
)
from router.model.graph import (
    DatasetCard,
    DatasetSchema,
    Entity,
    EntityDescription,
    ExampleQuery,
    FetchStats,
    QueryAnswer,
    Relation,
    Serialized,
    ShapeFinding,
    ShapeReport,
)
from router.model.identity import ApiKey, Identity
from router.model.inventory import (
    ApiSheet,
    CapabilitySheet,
    Condition,
    Dependency,
    DependencyMap,
    EstateMap,
    InventoryFilters,
    MapEdge,
    MapNode,
    Matches,
    OperationSheet,
    Overview,
    Paged,
    PersonalField,
    Quota,
    Spending,
    StepSheet,
    Surroundings,
    Tie,
    Transition,
    VersionLine,
    VersionSheet,
    WorkflowSheet,
)
from router.model.moments import RevisionInfo
from router.model.notes import EnrichReport, Note, NoteChange, Skipped, Suggestion
from router.model.options import CallOptions
from router.model.plans import Edge, Execution, Plan, PlanStep, Problem, Question, StepResult
from router.model.results import (
    Answer,
    Api,
    Attempt,
    CallResult,
    Candidate,
    Confirmation,
    Description,
    EmbedReport,
    Explanation,
    ImportedManifest,
    InventoryImport,
    Onboarded,
    OnboardReport,
    Operation,
    Page,
    PassedOver,
    Preview,
    Rejected,
    Selection,
    Source,
    Step,
    Table,
    Write,
)
from router.model.units import Money
from router.model.workflow_runs import WorkflowRun

__all__ = [
    "Activity",
    "Answer",
    "Api",
    "ApiDraft",
    "ApiKey",
    "ApiKeys",
    "ApiSheet",
    "ApiSource",
    "ApiWithPersonalData",
    "Approval",
    "ApprovalStatus",
    "Approvals",
    "ApproverChoices",
    "Archive",
    "ArchiveReport",
    "Archives",
    "AsyncConversation",
    "AsyncToolbox",
    "Attempt",
    "AuditFilters",
    "AuditLog",
    "AuditPage",
    "Bundle",
    "CallContext",
    "CallOptions",
    "CallResult",
    "Caller",
    "Candidate",
    "CapabilitySheet",
    "CatalogFile",
    "Change",
    "Chapter",
    "Check",
    "Checked",
    "CheckedOperation",
    "Checkpoint",
    "Clock",
    "Compliance",
    "Condition",
    "Confirmation",
    "Consent",
    "Conversation",
    "CredentialGrant",
    "DatasetCard",
    "DatasetSchema",
    "Decision",
    "Denial",
    "Dependency",
    "DependencyMap",
    "DeprecatedInUse",
    "DeprecatedUsage",
    "Description",
    "DestinationStatus",
    "Diff",
    "DisclosedRecord",
    "DraftPreview",
    "DuplicateApis",
    "Edge",
    "Editing",
    "EmbedReport",
    "EnrichReport",
    "Entity",
    "EntityDescription",
    "Erasure",
    "Estate",
    "EstateMap",
    "Evaluation",
    "Events",
    "ExampleQuery",
    "Execution",
    "Explanation",
    "Fault",
    "FetchStats",
    "File",
    "GraphTools",
    "Hold",
    "Holds",
    "Identity",
    "Impact",
    "ImportedManifest",
    "InferredEntry",
    "Inventory",
    "InventoryFilters",
    "InventoryImport",
    "Item",
    "KeyInfo",
    "Limits",
    "Lint",
    "LintFinding",
    "Linted",
    "MapEdge",
    "MapNode",
    "Mapped",
    "Matches",
    "Miss",
    "Money",
    "MoneyMoved",
    "Note",
    "NoteChange",
    "Notebook",
    "OnboardReport",
    "Onboarded",
    "Operation",
    "OperationSheet",
    "Overview",
    "Page",
    "Paged",
    "PassedOver",
    "Pending",
    "PersonalField",
    "Plan",
    "PlanStep",
    "Policies",
    "PolicyReport",
    "Preview",
    "Problem",
    "Proposal",
    "ProposedWorkflow",
    "QueryAnswer",
    "Question",
    "Quota",
    "Reach",
    "Record",
    "Rejected",
    "Rejection",
    "Relation",
    "RemoteConversation",
    "RemoteGraph",
    "RemoteRouter",
    "RemoteToolbox",
    "RepeatedSequence",
    "Replay",
    "ReplayFinding",
    "Request",
    "Review",
    "RevisionInfo",
    "Rotation",
    "Router",
    "Run",
    "Scope",
    "SealedRecord",
    "Selection",
    "Serialized",
    "ShapeFinding",
    "ShapeReport",
    "Signing",
    "SimulatedChange",
    "Simulation",
    "Skipped",
    "SoleProvider",
    "Source",
    "SourceProblem",
    "Spend",
    "Spending",
    "Standing",
    "Step",
    "StepResult",
    "StepSheet",
    "Story",
    "SubjectAccess",
    "Submission",
    "Submissions",
    "Suggestion",
    "Surroundings",
    "Suspension",
    "Suspensions",
    "SyncOutcome",
    "SyncReport",
    "Synced",
    "Table",
    "Tie",
    "Toolbox",
    "TotalUsage",
    "Transition",
    "Turn",
    "UnservedRequest",
    "UnsettledRequest",
    "UnusedApi",
    "Usage",
    "Verification",
    "VersionInfo",
    "VersionLine",
    "VersionSheet",
    "WorkflowRun",
    "WorkflowSheet",
    "Workflows",
    "Write",
]
