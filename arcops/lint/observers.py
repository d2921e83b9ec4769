"""What library calls and the methods of containers do with the order of their arguments, as data."""

from arcops.lint.sources import expand


def _names(patterns: str) -> frozenset[str]:
    return frozenset(expand(patterns))


def _table(**patterns: str) -> dict[str, str]:
    return {name: label for label, names in patterns.items() for name in expand(names)}


# Functions, by dotted name.

# The result holds the items in the order in which they came: in one of the shapes that `uses` describes.
CARRIERS = _table(
    list="""builtins.{list,tuple,iter,reversed,map,filter} collections.deque tqdm.{,auto.}tqdm fnmatch.filter
    itertools.{chain,chain.from_iterable,filterfalse,starmap,product,permutations}
    {concurrent.futures.Executor,multiprocessing.Pool}().{map,imap,starmap}""",
    dict="builtins.{dict,dict.fromkeys} collections.{Counter,OrderedDict,OrderedDict.fromkeys}",
    groups="itertools.combinations{,_with_replacement}",
    pick="builtins.next",
)
# The result is the argument again, in whatever shape it had.
COPIERS = _names("""copy.{copy,deepcopy} builtins.dict collections.OrderedDict types.MappingProxyType
    typing.cast asyncio.{run,wait_for,gather}""")
# The result depends on the order, whatever is done with it next.
CONSUMERS = _names("""builtins.{enumerate,zip,bytes} functools.reduce {numpy,torch}.{array,fromiter,tensor}
    itertools.{islice,cycle,accumulate,batched,pairwise,groupby,takewhile,dropwhile,zip_longest,tee,compress}
    pandas.{Series,DataFrame,concat}
    statistics.{mode,multimode} random.{choice,choices,sample} random.Random().{choice,choices,sample}
    csv.DictWriter heapq.merge urllib.parse.urlencode graphlib.TopologicalSorter""")
KEYWORD_CONSUMERS = _names("csv.DictWriter pandas.DataFrame")
FLATTENERS = _names("itertools.chain.from_iterable graphlib.TopologicalSorter")  # These also iterate each item.
# The result spells out the argument and everything in it.
FORMATTERS = _table(
    str="builtins.{str,format,print}",
    repr="builtins.{repr,ascii}",
    serialised="{pickle,marshal,json}.{dump,dumps} pprint.{pformat,pprint,pp} yaml.{dump,safe_dump} warnings.warn",
)
# Blind to order, unless a `key=` lets two items tie.
SORTERS = _names("builtins.{sorted,min,max} heapq.{nsmallest,nlargest}")
# Blind to order, but not to how large the items are.
MEASURES = _names("math.fsum heapq.heapify statistics.{mean,fmean,median,stdev,pstdev,variance}")
BLIND_FUNCTIONS = MEASURES | _names("""{asyncio,concurrent.futures}.wait
    builtins.{set,frozenset,len,any,all,bool,isinstance,issubclass,type,id,callable,hasattr}""")
# The result is a longer path, and the result does not show the path at all.
PATH_BUILDERS = _names("pathlib.Path os.{fspath,path.join} builtins.str")
FILE_FUNCTIONS = _names("""{builtins,io,gzip,shelve,tarfile}.open {json,pickle}.{dump,load} sqlite3.connect
    os.{remove,unlink,rmdir,mkdir,makedirs,rename,replace,chmod,listdir} os.path.{exists,isfile,isdir,getsize}
    os.{open,fdopen,close,read,write,fsync,fchmod,link}
    shutil.{rmtree,copy,copy2,copyfile,copytree,move} csv.{reader,writer,DictReader,DictWriter} zipfile.ZipFile""")

# Methods and types, by last name.

SET_TYPES = _names("set frozenset Set FrozenSet AbstractSet MutableSet WeakSet")
MAPPING_TYPES = _names("dict Dict defaultdict DefaultDict OrderedDict Mapping MutableMapping ChainMap")
LIST_TYPES = _names("list List deque Deque Sequence MutableSequence")

SET_OPERATIONS = _names("union intersection difference symmetric_difference")
SET_CHANGERS = _names("add discard {intersection,difference,symmetric_difference}_update")
# These add to their receiver, which keeps the order in this shape.
GROWERS = _table(list="append appendleft extend extendleft insert", dict="update setdefault", queue="put put_nowait")
CONSUMING_METHODS = _names("join writerow writerows writelines executemany")
FORMATTING_METHODS = _names("format format_map substitute safe_substitute render format_messages")
LOGGING_METHODS = _names("debug info warning error exception critical")
# Blind to the order of their argument.
BLIND_METHODS = (
    SET_OPERATIONS
    | SET_CHANGERS
    | _names("issubset issuperset isdisjoint assert{CountEqual,In,NotIn} {starts,ends}with")
)
# Blind to the order of the characters in their argument, and to that of a dict's keys.
CHARACTER_BLIND = _names("len {,l,r}strip set frozenset")
TABLE_READERS = _names("translate maketrans")
# Folding items in with these gives the same result in any order.
FOLDS = SET_OPERATIONS | _names("min max or_ and_ xor gcd lcm")
# Each call leaves its mark after the last one's.
OUTPUTS = _names("print write writelines writerow writerows send sendall")
# Statements whose effects are the same in any order.
COMMUTING_CALLS = SET_CHANGERS | _names("""remove pop clear sort cancel close aclose unlink rmdir rmtree mkdir makedirs
    touch chmod terminate kill join wait result set setattr delattr write_text write_bytes copy copy2 copyfile sleep
    acquire release task_done heappush insort""")
PATH_PARTS = _names("name parent joinpath with_suffix with_name resolve")
FILE_METHODS = _names("""open read readline readlines write writelines seek tell flush close cleanup exists
    is_file is_dir {read,write}_{text,bytes} mkdir unlink touch fileno truncate chmod rename""")
# These call the function at this position with the arguments after it.
FORWARDERS = {"submit": 0, "to_thread": 0, "partial": 0, "start_soon": 0, "run_in_executor": 1, "call": 1, "effect": 1}
# Too many types have these for the name to say which class an object is of.
COMMON_METHODS = frozenset(name for kind in (dict, list, set, str) for name in dir(kind)) | _names("read write close")

OBSERVING_NAMES = frozenset(name.rpartition(".")[2] for name in (*CARRIERS, *CONSUMERS, *FORMATTERS, *SORTERS)).union(
    CONSUMING_METHODS, FORMATTING_METHODS, LOGGING_METHODS, _names("extend extendleft update pop sort sum")
)
