"""Every type that a public method takes or returns, for annotations and `isinstance`.

Where two types share a name, the one of the tools keeps it here and the other has a longer one.
"""

from router.admin.inventory import Inventory
from router.admin.keys import ApiKeys
from router.audit.archive.archives import Archives, Archiving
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
    DeprecatedInUse,
    DuplicateApis,
    Estate,
    PersonalHolding,
    SoleProvider,
    UnservedRequest,
    UnusedApi,
)
from router.model.evaluation import Evaluation, Miss
from router.model.events import DestinationStatus
from router.model.governance import (
    Approval,
    ApprovalStatus,
    Choices,
    Consent,
    Decision,
    PolicyReport,
    Rejection,
    Suspension,
    TotalUse,
)
from router.model.graph import (
    DatasetCard,
    DatasetSchema,
    Entity,
    EntityDescription,
    ExampleQuery,
    Fetched,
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
    Connection,
    Dependency,
    DependencyMap,
    EstateMap,
    Matches,
    OperationSheet,
    Overview,
    PersonalField,
    Place,
    Quota,
    Spending,
    Surroundings,
    Tie,
    Transition,
    VersionLine,
    VersionSheet,
    WorkflowSheet,
    WorkflowStage,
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
    "Approval",
    "ApprovalStatus",
    "Approvals",
    "Archive",
    "Archives",
    "Archiving",
    "AsyncConversation",
    "AsyncToolbox",
    "Attempt",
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
    "Choices",
    "Clock",
    "Compliance",
    "Condition",
    "Confirmation",
    "Connection",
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
    "Fetched",
    "File",
    "GraphTools",
    "Hold",
    "Holds",
    "Identity",
    "Impact",
    "ImportedManifest",
    "InferredEntry",
    "Inventory",
    "InventoryImport",
    "Item",
    "KeyInfo",
    "Limits",
    "Lint",
    "LintFinding",
    "Linted",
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
    "PassedOver",
    "Pending",
    "PersonalField",
    "PersonalHolding",
    "Place",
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
    "TotalUse",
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
    "WorkflowStage",
    "Workflows",
    "Write",
]
