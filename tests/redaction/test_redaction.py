import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uimeta.redaction import MASK, ApplicationRules, BadPatternError, LogRedactor, Redactor

SECRET = "s3Cr3t-Value9"

# `§` stands for the secret.
LEAKS = [
    "jdbc:postgresql://db:5432/shop?user=etl&password=§&ssl=true",
    "jdbc:postgresql://db/shop?sslpassword=§",
    "jdbc:mysql://etl:§@db:3306/shop",
    "jdbc:mysql://address=(host=db)(user=etl)(password=§)",
    "jdbc:mysql://db/shop?password1=§&password2=§",
    "jdbc:sqlserver://db:1433;user=etl@corp;password=§;encrypt=true",
    "jdbc:sqlserver://db;accessToken=§;",
    "jdbc:oracle:thin:etl/§@//db:1521/shop",
    "jdbc:db2://db:50000/shop:user=etl;password=§;",
    "jdbc:teradata://db/USER=etl,PASSWORD=§,TMODE=ANSI",
    "jdbc:databricks://host:443;AuthMech=3;UID=token;PWD=§",
    "jdbc:snowflake://acme.example/?private_key_file_pwd=§&db=shop",
    "jdbc:redshift:iam://db/shop?SecretAccessKey=§&region=eu",
    "jdbc:bigquery://host;OAuthClientSecret=§;ProjectId=shop",
    "jdbc:hive2://host/;trustStorePassword=§;ssl=true",
    "No suitable driver found for jdbc:h2:mem:a;PASSWORD=§\n\tat java.sql.DriverManager.getDriver",
    "mongodb+srv://etl:§@cluster.example/shop",
    "redis://:§@cache:6379",
    "s3a://AKIAEXAMPLE:§@bucket/path",
    "https://acct.blob.core.windows.net/c?sv=2022&sig=§&se=2030",
    "AccountName=acct;AccountKey=§;EndpointSuffix=core.windows.net",
    "Endpoint=sb://bus/;SharedAccessKeyName=send;SharedAccessKey=§",
    "-Xmx1g -Dx.secret=§ -Ddb.password.prod=§ -Dother=1",
    "run.py --api-key § --verbose",
    "DB_PASSWORD=§ ./run",
    "SET fs.s3a.secret.key = §",
    "SET fs.azure.account.key.acct.dfs.core.windows.net=§",
    "CREATE USER etl WITH PASSWORD '§' VALID UNTIL 'infinity'",
    "CREATE USER etl IDENTIFIED BY '§'",
    "CREATE TABLE t USING jdbc OPTIONS (user 'etl', password \"§\", token '§')",
    "OPTIONS ('password' = '§', 'dbtable' 'orders', 'sfPassword' '§')",
    "Map(url -> jdbc:h2:mem, password -> §, user -> etl)",
    "Options: [dbtable=orders, password=§]",
    '{"user": "etl", "password": "§", "token":"§"}',
    '{\\"client_secret\\":\\"§\\",\\"id\\":1}',
    "{'api_key': '§'}",
    '.option("password", "§").load()',
    'options {\n  key: "password"\n  value: "§"\n}',
    "query: \"CREATE USER a PASSWORD \\'§\\'\"",
    "<name>fs.s3a.secret.key</name><value>§</value>",
    'PlainLoginModule required username="etl" password="§";',
    "Authorization: Bearer §",
    "Authorization: Basic §",
    "sent bearer § to the server",
    "login failed, password: § (attempt 2)",
    "café password=§ İstanbul",
    "password='§\nnext line",
    "(1) Execute SetCommand\nOutput: []\n\n(2) SetCommand\nArguments: (spark.hadoop.fs.s3a.secret.key,Some(§))\n\n",
    "CommandResult [key#0, value#1], Execute SetCommand, [[fs.s3a.secret.key,§]]\n   +- SetCommand (db.pass,Some(§))",
    "List((user,etl), (db.password,§)) ArrayBuffer((password,§))",
    "Map(es.nodes -> es, es.net.http.auth.pass -> §, es.net.ssl.keystore.pass -> §)",
    "DB_PASS=§ AZURE_STORAGE_KEY=§ SENDGRID_KEY=§ ACME_KEY=§ ./run",
    "-Ddb.pass=§ -DdbPass=§ -Ddb.pw=§ --pass § -storepass=§",
    "SET spark.redis.auth=§",
    '.option("auth", "§").option("pulsar.client.authParams", "§")',
    "Some(Map(schema.registry.url -> https://registry.example, basic.auth.user.info -> §))",
    "Ocp-Apim-Subscription-Key: §",
    "curl -s -u etl:§ https://example.com",
    "Command '['curl', '--user', 'etl:§', 'https://example.com']' returned non-zero exit status 7.",
    "mysql -h db -u etl -p§ shop",
    "keytool -storepass § -list; openssl enc -pass pass:§ -d; lftp -u etl,§ host",
    "login failed, pass: § (attempt 2)",
    "aes_encrypt(input => a, key => '§')",
    "mysqldump -p'§' shop",
    "sshpass -p § ssh host",
    "beeline -n etl -p § -e x",
    "redis-cli -h cache -a § ping",
    "sqlplus -s etl/§@shop",
    "SELECT aes_encrypt(concat(a, ','), '§', 'GCM'), try_aes_decrypt(aes_decrypt(b, \"§\"), unhex('§'))",
    "Project [aes_encrypt(cast(a#1 as binary), cast(§ as binary), GCM, DEFAULT, , ) AS aes_encrypt(a, §, GCM, , )#2]",
    "static_invoke(ExpressionImplUtils.aesEncrypt(cast(a#1 as binary), §, GCM, DEFAULT, 0x, 0x))",
    "staticinvoke(class ExpressionImplUtils, BinaryType, aesDecrypt, a#1, §, ECB, PKCS, BinaryType)",
    "Map(authentication.kerberos.ticket -> §, spark.cosmos.auth.aad.clientCertPemBase64 -> §)",
    "DB_PASS_PROD=§ REDIS_AUTH_STRING=§ -Dparquet.encryption.new.key.list=§",
    "Authorization: ApiKey §",
    "Authorization: Splunk §",
    "login failed with password:§ and token:§ again",
    "url=jdbc%3Amysql%3A%2F%2Fdb%3Fpassword%3D§%26user%3Detl",
    "curl -b 'session=§' https://example.com",
    "cqlsh -u etl -p § host",
    "cypher-shell -u neo4j -p § x",
    "bcp orders in file -U etl -P § -c",
    "aws configure set aws_secret_access_key § --profile etl",
    "Authorization: GenieKey § sent; Authorization=[Basic §] Authorization: §",
    "CREATE USER etl IDENTIFIED BY § ACCOUNT UNLOCK; alter user etl identified by §;",
    "CONNECT TO etl IDENTIFIED\n  BY § USING 'db'; CREATE USER etl PASSWORD § NO FORCE_FIRST_PASSWORD_CHANGE",
    "IDENTIFIED BY VALUES '§', identified with 'sha2' by '§', IDENTIFIED WITH native AS '§'",
    "IDENTIFIED VIA ed25519 USING PASSWORD('§'); SET PASSWORD FOR 'etl'@'%' = '§'; ALTER ROLE etl PASSWORD E'§'",
    "es.net.http.auth.pass:§ DB_PASS:§ spark.redis.auth:§ es.net.http.auth.pass : §",
    "spark.hadoop.fs.s3a.secret.key §\nspark.master yarn",
    "[('spark.db.password', '§'), ('spark.master', 'yarn')] ['run', '--password', '§'] [--password, §, --user]",
    'os.environ["DB_PASSWORD"] = "§"; password := \'§\'; password=b"§"; withHeader("X-Api-Key", "§")',
    '<password>§</password><entry key="password">§</entry><property name="password" value="§"/>',
    "get(url, auth=('etl', '§')) HTTPBasicAuth(user, '§') DriverManager.getConnection(url, user, \"§\")",
    "smbclient -U etl%§ //host/share ?body=%7B%22password%22%3A%22§%22%7D",
]

HARMLESS = [
    "Project [token#12, password#13 AS secret#20]",
    "Filter (isnotnull(token#3) AND (token#3 = abc))",
    "'Filter ('token = abc)",
    "PushedFilters: [IsNotNull(token), EqualTo(token,abc)], ReadSchema: struct<token:string,password:string>",
    "token: string, password: string, secret: array<int>",
    "Tokenizer(inputCol=text, outputCol=tokens) max_tokens=100 tokenizer=bert token_count=5 secretary=Ann",
    "SELECT transform(words, token -> upper(token)) FROM a JOIN b ON a.token = b.token WHERE token = 5",
    "SELECT concat('token=', id), 'a' FROM t WHERE kind IN ('password', 'email')",
    'df.select("token", "id")',
    "Unrecognized token 'foo': was expecting 'null'",
    "Unexpected token: )",
    "SecretManager$InvalidToken: token (HDFS_DELEGATION_TOKEN token 17 for etl) is expired",
    "ExpiredToken: The provided token has expired",
    "Access denied for user 'etl'@'host' (using password: YES)",
    "\tat org.apache.hadoop.security.token.Token.renew(Token.java:490)",
    "fs.s3a.aws.credentials.provider=com.example.Provider",
    "abfss://container@acct.dfs.core.windows.net/a spark://CoarseGrainedScheduler@host:7077",
    "hdfs://namenode:8020/user/etl@corp/data InMemoryFileIndex@1a2b",
    "PWD=/home/etl password=${DB_PASSWORD} password=[REDACTED]",
    "the bearer of bad news",
    "/jars/token-provider-1.0.1.jar",
    "partition.key=day PARTITION_KEY=day sortKey=id spark.shuffle.sort.bypassMergeThreshold=200 max_token=5 bypass=all",
    "first_pass=quick pass=2 auth=KERBEROS;auth=noSasl author=Ann compass=north",
    "/warehouse/sales/STORE_KEY=17/DATE_KEY=2024-01-01/part-0 s3.key=data/2024/0123456789abcdef.parquet",
    "SELECT key 'k', a.auth FROM a JOIN b ON a.CUST_KEY = b.ID WHERE customer_key = 'C-17' AND key = 'abc'",
    "struct<key:string,pass:int> key: string, cookie: string, auth: string EqualTo(order.key,5)",
    "INSERT INTO users (password,email) SELECT mysql, curl FROM jdbc:mysql://db -port",
    "s3://b/t/REGION_KEY=EU/part-1 UPDATE t SET STORE_KEY = NEW_ID WHERE pass = 'Y' test pass: ok",
    "mysql -P3306 -p shop; curl -u etl https://example.com:8080",
    "aes_encrypt(a, key_column) aes_encrypt(a#1, cast(k#2 as binary), GCM, DEFAULT) AS aes_encrypt(a, k, GCM, )#3",
    "region = ASIA msg.payload task-proj-0123456789012345678901 hf_model",
    "first_pass_test=quick filter.pass.through=all SECOND_PASS_ROWS=many curl -b cookies.txt https://example.com",
    "struct<token:decimal(10,2),secret:Array2Bytes<x>> arn:aws:secretsmanager:eu:1:secret:prod/Db-a1B2c3",
    "vault-token:8200",
    "commit 4b1d0123456789abcdef0123456789abcdef012345",
    "the column identified by name was identified as 'text'; CREATE USER a IDENTIFIED BY RANDOM PASSWORD",
    "ALTER USER a PASSWORD EXPIRE; ALTER USER a IDENTIFIED BY ? Authorization: permission denied for etl",
    "struct<a.password:string,DB_PASS:bigint,order.key:int,api_token:map<a,b>> com.acme.secret:client:1.0 app.auth:80",
    "fs.s3a.secret.key is not set; ['--password', '--user'] kind IN ('a.token', 'b') select('a.token', 'id')",
    "array<password> a['token'] == 'x' partition.key:day",
    "ReadSchema: struct<id:int,password:stri... struct<a.token:st..., struct<secret:point> struct<token:vector,a:int>",
    "def login(password:str, token:Option[String]) SELECT password::text, secret:interval day",
    "secret:8200 http://password:8080/a etl@secret:22 reset-password:443 secret://vault/db acme/secret:latest",
    "com.acme:token:1.0 token:client:1.0 secretsmanager:GetSecretValue secret.py:main pass:12 fail:0",
    "org.apache.hadoop.security.token.Token:renew TokenCache:Got InvalidPasswordException:Wrong Manager$BadToken:gone",
    "credentials:com.acme.s3.Provider Unexpected token:foo ExpiredToken:The token:) password:null password:",
]


def line_of(**fields):
    return json.dumps({key.replace("_", " "): value for key, value in fields.items()}).encode() + b"\n"


def log_redactor(properties, patterns=()):
    return LogRedactor(patterns, line_of(Event="SparkListenerEnvironmentUpdate", Spark_Properties=properties))


@pytest.mark.parametrize("template", LEAKS)
def test_only_the_secret_is_masked(template):
    masked = template.replace("§", MASK)
    assert Redactor().text(template.replace("§", SECRET)) == masked
    assert Redactor().text(masked) == masked
    line = LogRedactor().redact(line_of(Description=template.replace("§", SECRET)))
    assert json.loads(line) == {"Description": masked}


@pytest.mark.parametrize("text", HARMLESS)
def test_ordinary_text_is_left_alone(text):
    assert Redactor().text(text) == text
    assert LogRedactor().redact(line_of(description=text)) == line_of(description=text)


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("jdbc:sqlserver://db;password=§;user=etl", "{a;b=c}}d}"),
        ("jdbc:mysql://db?password=§&user=etl", "a,b;c)d#1'e"),
        ("postgres://etl:§@db/shop", "p@ss/word"),
        ("postgres://etl:§@db/shop", "12345"),
        ("https://§@git.example/repo", "ghp_0123456789abcdefghij"),
        ("PASSWORD '§' LOGIN", "it''s a \\' phrase"),
        ("header § sent", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln"),
        ("-----BEGIN PRIVATE KEY-----\n§-----END PRIVATE KEY-----\nnext", "MIIEvQ+/" * 8 + "\nAAAA==\n"),
        ("Arguments: (db.password,Some(§))\nnext (a))", "two words)) and, more)"),
        ("Arguments: (db.password,Some(§))", "two\nlines"),
        ("POST https://hooks.slack.com/services/§ failed", "T0000/B0000/abcdEFGH0123"),
        ("https://discord.com/api/webhooks/123/§", "abcdEFGH0123-abcdEFGH0123"),
        ("Cookie: §\nHost: a", "session=abc; theme=dark"),
        ("{'Cookie': '§'}", "session=abc; theme=dark"),
        ("https://maps.example/api?key=§&x=1", "0123456789abcdef0123"),
        ("Cookie: § sent", "0123456789abcdef0123"),
        ("acme.key=§ next", "0123456789abcdef0123"),
        *(
            ("refused § (401)", start + "a1B2c3D4e5" * 4)
            for start in ("ghp_", "github_pat_", "glpat-", "xoxb-1", "sk_live_", "sk-ant-", "hf_", "ya29.", "hvs.")
        ),
        *(
            ("refused § (401)", start + "a1B2c3D4e5" * 4)
            for start in ("LS0tLS1CRUdJTiBQUklWQVRF", "bedrock-api-key-", "pplx-", "pscale_pw_", "ops_eyJ", "squ_")
        ),
        ("refused § (401)", "4b1d" + "a1B2c3D4e5f6G7h8I9j" * 2),
        ("Authorization: Digest §\nHost: a", 'username="etl", realm="a b, c", nc=00000001, response="6629fae4"'),
        ("Map(Proxy-Authorization -> Digest §, Host -> a)", r"username=\"etl\", response=\"6629fae4\""),
        ("curl -H 'Authorization: AWS4-HMAC-SHA256 §' url", "Credential=AKID/s3, SignedHeaders=host, Signature=ab"),
        ("Authorization: AWS § sent", "AKID:frJIUN8DYpKDtOLCwo//yllqDzg="),
        ("IDENTIFIED BY §;", "tiger REPLACE lion"),
        ("IDENTIFIED BY '§';", "tiger' REPLACE 'lion"),
        *((f"{name}:§ next", "tiger") for name in ("es.net.http.auth.pass", "db.password", "X-Api-Key", "DB_PASS")),
        *(
            (f"user:scott {name}:§ next", "tiger")
            for name in ("password", "PASSWORD", "pwd", "pass", "pw", "secret", "token", "creds", "password2")
        ),
        *((f"{{{name}:§}}", "tiger") for name in ("dbPassword", "apiKey", "ClientSecret", "DB_PASSWORD_PROD")),
        *(("password:§", secret) for secret in ("1234", "ti:ger", "t!ger", "strong", "str-ong", "tigré")),
        *(
            (f"failed with {name}{joint}§ here", secret)
            for name in ("db.password", "spark.db.Password", "spark.db.Secret", "javax.jdo.option.ConnectionPassword")
            for joint in (":", ": ")
            for secret in ("hunter2", "matrix", "short", "kT9x[Qw2Lm", "abc[1", "abc(1)2", "my.first.Dog99")
        ),
        *(("user:scott,db.password:§ next", secret) for secret in ("vector", "com.first.Dog99", "abc[1]!", "tiger>")),
        ("com.acme.Token:§", "hunter2"),
        *(("password: §", secret) for secret in ("bytes;4Ever", "Byte]Me42", "str,ong9X")),
        ("login pass:§", "1234-abcd"),
        *((f"-D{name}=§ next", "tiger") for name in ("dbPassProd", "db-pass-b64", "PASS_PROD")),
        ("ERROR:root:password:§", "tiger"),
        ("invalid token:§", "abc123"),
        ("appkey=§ next", "0123456789abcdef0123"),
        ("refused § (401)", "dapi" + "0123456789abcdef" * 2),
        ("refused § (401)", "AKIA" + "ABCD2345" * 2),
        ("refused § (401)", "abc8Q~" + "a1B2c3D4" * 4),
        ("https://b.s3.example/k?X-Amz-Signature=§&x=1", "0123456789abcdef0123"),
    ],
)
def test_awkward_secrets_are_masked_whole(template, secret):
    assert Redactor().text(template.replace("§", secret)) == template.replace("§", MASK)


@pytest.mark.parametrize(
    ("key", "value", "shown"),
    [
        ("spark.hadoop.fs.s3a.access.key", "abc", MASK),
        ("spark.app.name", "Tokenizer", MASK),
        ("spark.driver.extraJavaOptions", "-Xmx1g -Dpassword=abc", MASK),
        ("fs.azure.account.key.acct.blob.core.windows.net", "abc", MASK),
        ("spark.executorEnv.OPENAI_API_KEY", "abc", MASK),
        ("spark.db.url", "jdbc:x://h;UID=a;PWD=abc;ssl=1", f"jdbc:x://h;UID=a;PWD={MASK};ssl=1"),
        *(
            (key, "hunter2", MASK)
            for key in (
                *("es.net.http.auth.pass", "spark.executorEnv.DB_PASS", "spark.redis.auth", "basic.auth.user.info"),
                *(
                    "spark.executorEnv.AZURE_STORAGE_KEY",
                    "spark.yarn.appMasterEnv.SENDGRID_KEY",
                    "app.licenseKey",
                ),
                *("spark.kubernetes.driverEnv.ACME_KEY", "spark.sql.catalog.lake.s3.sse.key", "REDISCLI_AUTH"),
            )
        ),
        ("eventhubs.connectionString", "q1W2e3R4t5Y6u7I8o9P0+/==", MASK),
        ("spark.alerts.webhook.url", "https://chat.example/hooks/abc", MASK),
        ("spark.driver.extraJavaOptions", "-Ddb.pass=abc -Xmx1g", f"-Ddb.pass={MASK} -Xmx1g"),
        ("spark.executorEnv.PARTITION_KEY", "day", "day"),
        ("hoodie.datasource.write.recordkey.field", "id", "id"),
        ("spark.shuffle.sort.bypassMergeThreshold", "200", "200"),
        ("hadoop.http.auth", "kerberos", "kerberos"),
        ("spark.executorEnv.PWD", "/home/etl", "/home/etl"),
        ("hadoop.security.authorization", "false", "false"),
        ("hive.security.authorization.createtable.owner.grants", "ALL", "ALL"),
        ("fs.azure.sas.expiry.period", "90d", "90d"),
    ],
)
def test_properties_follow_sparks_rule_and_then_ours(key, value, shown):
    assert Redactor().properties({key: value}) == {key: shown}
    for text in ("s3://bucket/a", "é"):
        before, after = ({f"{name}{number}": text for number in range(20)} for name in "ab")
        assert Redactor().properties(before | {key: value} | after) == before | {key: shown} | after


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["", "a", "key", "pass", "=", " ", "\n", "\0", "://", "u:p", "@", "x.pw"]), max_size=150)
)
def test_many_properties_are_masked_as_each_is_alone(words):
    texts = ["".join(words[start : start + 5]) for start in range(0, 210, 5)]
    properties = {f"{number}.{texts[2 * number]}": texts[2 * number + 1] for number in range(21)}
    redactor = Redactor(rules=ApplicationRules(masked_keys=("20.",)))
    assert redactor.properties(properties) == {key: redactor.value(key, value) for key, value in properties.items()}
    assert redactor.texts(properties) == {redactor.text(key): redactor.text(value) for key, value in properties.items()}


def test_the_operators_patterns_name_keys_in_properties_and_text():
    redactor = Redactor([r"(?i)\bpin\b"]).for_application({})
    assert redactor.value("card.PIN", "1234") == MASK
    assert redactor.text("pin=1234&spin=5 pin#3") == f"pin={MASK}&spin=5 pin#3"


def test_a_bad_pattern_from_the_operator_is_refused():
    with pytest.raises(BadPatternError, match=r"'\(pin'"):
        Redactor(["(pin"])


def test_the_applications_rules_apply_and_survive_a_checkpoint():
    redactor = Redactor().for_application(
        {
            "spark.redaction.regex": r"\Qa.b\E|\p{Alpha}+pin\z",
            "spark.redaction.string.regex": r"(?<=card )\d++",
            "spark.sql.redaction.options.regex": "(?i)account",
            "spark.vault": MASK,
            "spark.db.password": SECRET,
        }
    )
    stored = msgspec.msgpack.encode(redactor.rules)
    assert SECRET.encode() not in stored
    for each in redactor, Redactor(rules=msgspec.msgpack.decode(stored, type=ApplicationRules)):
        masked = each.properties(dict.fromkeys(["a.b", "axb", "mypin", "spark.vault"], "1"))
        assert masked == {"a.b": MASK, "axb": "1", "mypin": MASK, "spark.vault": MASK}
        assert each.text("card 4111 Map(Account -> 7, n -> 8)") == f"card {MASK} Map(Account -> {MASK}, n -> 8)"


def test_a_rule_that_spark_masked_is_no_rule():
    assert Redactor().for_application({"spark.redaction.regex": MASK}).value("spark.master", "local") == "local"


def test_distinctive_secrets_from_properties_are_masked_wherever_they_occur():
    redactor = Redactor().for_application({"db.password": SECRET, "other.password": "postgres"})
    assert redactor.text(f"postgres refused {SECRET}.") == f"postgres refused {MASK}."
    assert SECRET.encode() not in log_redactor({"db.password": SECRET}).redact(line_of(Message=SECRET))


@pytest.mark.parametrize("pattern", ["(", r"\p{Nonsense}", "((a{999}){999}){999}", "(" * 5000, r"(a|aa)+\1$"])
def test_a_pattern_that_cannot_be_run_masks_all_that_it_covers(pattern):
    redactor = Redactor().for_application({"spark.redaction.string.regex": pattern})
    assert [redactor.text("a" * 80 + "!") for _ in range(1000)] == [MASK] * 1000


def test_a_rule_matches_characters_beyond_ascii():
    redactor = Redactor().for_application({"spark.redaction.string.regex": r"[\u4e00-\u9fa5]+|n=\p{L}+"})
    assert redactor.text("é 密码 ü n=Zoë.") == f"é {MASK} ü {MASK}."


def test_a_rule_does_not_match_inside_the_mask():
    redactor = Redactor().for_application({"spark.redaction.string.regex": "red"})
    assert redactor.text(redactor.text("a red car")) == f"a {MASK} car"


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "piece",
    [
        "password",
        "pwd=",
        "pwd='",
        "pwd={",
        "://a:",
        "://a:b@",
        "bearer ",
        "eyj",
        "-eyj",
        "?sig=",
        '\\"token',
        "a.key=",
        "pass='",
        "pwd,Some(",
        "curl ",
        "aes_encrypt(",
        "cookie: a",
        "webhook",
        "authorization: a b=c,",
        "IDENTIFIED BY ",
        "a.pass:",
        "pwd>",
    ],
)
def test_repetitive_text_takes_linear_time(piece):
    text = piece * (200_000 // len(piece))
    assert Redactor().text(f"{text}\n\n@ pwd={SECRET}").count(SECRET) == 0


PIECES = [*LEAKS, *HARMLESS, MASK, *"'\"\\ ,;&=:@\n{}é"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_any_text_redacts_once_and_keeps_a_line_valid(text):
    once = Redactor().text(text)
    assert Redactor().text(once) == once
    assert json.loads(LogRedactor().redact(line_of(Message=text, n=1))) == {"Message": once, "n": 1}


def test_a_line_keeps_every_byte_outside_the_strings_that_change():
    line = b'{ "n":1.0E10, "Spark Properties" : {"a.token" : "%s","b":"\xc3\xa9\xff"},"User":"token"}\r\n'
    assert LogRedactor().redact(line % b"x") == line % MASK.encode()


def test_a_line_keeps_what_pages_show_of_a_job_and_the_classpath():
    scope = '{"id":"1","name":"Scan pwd=%s"}'
    properties = {"spark.job.description": "count tokens", "spark.rdd.scope": scope % SECRET, "my.token": SECRET}
    classpath = {"/jars/token-provider-1.0.1.jar": "System Classpath"}
    assert json.loads(LogRedactor().redact(line_of(Properties=properties, Classpath_Entries=classpath))) == {
        "Properties": properties | {"spark.rdd.scope": scope % MASK, "my.token": MASK},
        "Classpath Entries": classpath,
    }


def test_an_applications_pattern_spares_what_replay_relies_on():
    redactor = log_redactor({"spark.redaction.string.regex": r"\d+|Job"})
    fields = {"Event": "SparkListenerJobStart", "Executor ID": "12", "Properties": {"spark.sql.execution.id": "3"}}
    assert json.loads(redactor.redact(line_of(**fields, Message="card 41"))) == fields | {"Message": f"card {MASK}"}


@pytest.mark.parametrize(
    "line",
    [
        b'{"Spark Properties":{"db.password":"%s',
        b'{"Message":"jdbc:x://h?password=%s\n',
        b'{"Message":"\\u0070assword\\u003d%s"}',
        b'{"Message":"https:\\/\\/etl:%s@host"}',
        b"[" * 100_000 + b'"pwd=%s"',
        b'rd=abc","Description":"pwd=%s"}\n',
        b"not JSON: password=%s\n",
    ],
    ids=lambda line: line[-30:].decode(),
)
def test_damaged_or_oddly_escaped_lines_are_redacted_too(line):
    redacted = LogRedactor().redact(line % SECRET.encode())
    assert SECRET.encode() not in redacted
    assert redacted.endswith(b"\n") == line.endswith(b"\n")


@pytest.mark.parametrize("other_properties", [0, 50])
@pytest.mark.parametrize("words", ["db pass prod", "pass ro", "db pass b64", "hub connection string", "storage key"])
def test_a_secret_setting_is_masked_however_its_words_are_joined(words, other_properties):
    first, *rest = parts = words.split()
    names = [*(joint.join(parts) for joint in "._-"), "_".join(parts).upper(), first + "".join(map(str.title, rest))]
    secret, others = "a1b2c3d4e5f6g7h8i9", {f"spark.other{number}": "1" for number in range(other_properties)}
    for key in (f"spark.myapp.{name}" for name in names):
        properties = others | {key: secret}
        assert Redactor().properties(properties) == others | {key: MASK}
        assert Redactor().for_application(properties).text(f"refused {secret}") == f"refused {MASK}"
