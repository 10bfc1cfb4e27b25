-- Times are ticks of 100 ns since the year 1: 10^7 to a second, 864 * 10^9 to a day.

CREATE FUNCTION mssql.ticks(moment timestamp) RETURNS bigint IMMUTABLE
RETURN (extract(epoch FROM moment) + 62135596800) * 10000000;

CREATE FUNCTION mssql.whole_seconds(ticks bigint) RETURNS timestamp IMMUTABLE
RETURN timestamp '0001-01-01'
    + make_interval(days => (ticks / 864000000000)::int, secs => ticks % 864000000000 / 10000000);

CREATE FUNCTION mssql.with_offset(local bigint, minutes int) RETURNS numeric IMMUTABLE
RETURN local - minutes * 600000000::bigint + (minutes + 1000) * 0.0001;

CREATE FUNCTION mssql.offset_of(stored numeric) RETURNS int IMMUTABLE
RETURN (stored - floor(stored)) * 10000 - 1000;

CREATE FUNCTION mssql.local(stored numeric) RETURNS bigint IMMUTABLE STRICT
RETURN floor(stored) + mssql.offset_of(stored) * 600000000::bigint;

-- The last instant of 9999 has nothing to be rounded up to.
CREATE FUNCTION mssql.round_ticks(ticks bigint, unit bigint) RETURNS bigint IMMUTABLE STRICT
RETURN least(ticks + unit / 2, 3155378975999999999) / unit * unit;

-- A datetime moves in steps of 1/300 s.
CREATE FUNCTION mssql.to_datetime(ticks bigint) RETURNS bigint IMMUTABLE STRICT RETURN mssql.within(
    ticks - ticks % 10000000 + ((ticks % 10000000 * 3 + 50000) / 100000 * 100000 + 1) / 3,
    552877920000000000, 3155378975999999999, 242);

CREATE FUNCTION mssql.to_smalldatetime(ticks bigint) RETURNS bigint IMMUTABLE STRICT RETURN
mssql.within(mssql.round_ticks(ticks, 600000000), 599266080000000000, 655889183400000000, 242);

CREATE FUNCTION mssql.now() RETURNS numeric STABLE
RETURN mssql.ticks(statement_timestamp() AT TIME ZONE 'UTC')
    + coalesce(mssql.switch('minutes_ahead'), '0')::bigint * 600000000
    + (coalesce(mssql.switch('utc_offset_minutes'), '0')::int + 1000) * 0.0001;

CREATE FUNCTION mssql.getdate() RETURNS bigint STABLE
RETURN mssql.to_datetime(mssql.local(mssql.now()));

-- Gives a datetimeoffset. The two old types take at most three decimals, and no offset.
CREATE FUNCTION mssql.parse_time(value text, old_type boolean) RETURNS numeric
IMMUTABLE STRICT LANGUAGE plpgsql AS $$
DECLARE
    part text[] := regexp_match(btrim(value) COLLATE "C",
        '^(?:(\d{4})-?(\d\d)-?(\d\d))?(T| *)'
        '(?:(\d\d?):([0-5]\d)(?::([0-5]\d)(?:\.(\d{1,9}))?)?)? ?(?:Z|([+-])(\d\d):([0-5]\d))?$');
    minutes int := coalesce((part[9] || '1')::int * (part[10]::int * 60 + part[11]::int), 0);
BEGIN
    IF part IS NULL OR part[5]::int > 23 OR abs(minutes) > 840 OR part[4] = 'T' AND part[7] IS NULL
        OR old_type AND (length(part[8]) > 3 OR part[9] IS NOT NULL) THEN
        RAISE datetime_field_overflow;
    END IF;
    RETURN mssql.with_offset(
        mssql.ticks(coalesce(make_date(part[1]::int, part[2]::int, part[3]::int), '1900-01-01')
            + coalesce(make_time(part[5]::int, part[6]::int, coalesce(part[7], '0')::int), '00:00'))
        + (('0.' || coalesce(part[8], '0'))::numeric * 10000000)::bigint, minutes);
EXCEPTION WHEN datetime_field_overflow THEN
    PERFORM mssql.fail(241, 'Conversion failed when converting date and/or time from a string.');
END $$;

CREATE FUNCTION mssql.format_time(ticks bigint, picture text, scale int, drop_zeros boolean)
RETURNS text IMMUTABLE STRICT RETURN to_char(mssql.whole_seconds(ticks), picture) || CASE
    WHEN scale = 0 OR drop_zeros AND ticks % 10000000 = 0 THEN ''
    ELSE '.' || lpad(round(ticks % 10000000 / 10::numeric ^ (7 - scale))::text, scale, '0')
END;

CREATE FUNCTION mssql.format_offset(minutes int) RETURNS text IMMUTABLE STRICT
RETURN CASE WHEN minutes < 0 THEN '-' ELSE '+' END
    || to_char(make_interval(mins => abs(minutes)), 'HH24:MI');

CREATE FUNCTION mssql.add_months(ticks bigint, months int) RETURNS bigint IMMUTABLE STRICT
RETURN mssql.ticks(mssql.whole_seconds(ticks) + make_interval(months => months)) + ticks % 10000000;
