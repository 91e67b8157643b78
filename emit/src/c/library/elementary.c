/* One step of Horner's rule. The coefficients in this file are minimax fits for relative error. */
FW_INLINE fw_vf fw_horner(fw_vf p, fw_vf x, float c) { return fw_vf_fma(p, x, fw_vf_splat(c)); }

/* The integer nearest to x * scale, where that is below 2^22. */
FW_INLINE fw_vf fw_nearest(fw_vf x, float scale) { return fw_horner(x, fw_vf_splat(scale), 0x1.8p23f) - 0x1.8p23f; }

/* high + low - n ln 2. The first part of ln 2 is short, so that its product is exact. */
FW_INLINE fw_vf fw_less_ln2(fw_vf high, fw_vf low, fw_vf n) {
    return fw_vf_fma(n, fw_vf_splat(-1.4286068e-6f), fw_vf_fma(n, fw_vf_splat(-0x1.62e4p-1f), high) + low);
}

/* 2^n for a whole n from -126 to 127. */
FW_INLINE fw_vf fw_power_of_two(fw_vf n) { return (fw_vf)((fw_vu)(n + (0x1.8p23f + 127)) << 23); }

/* exp(high + low), for a small low. Lanes that vanish are masked, since an underflow is slow on many CPUs. */
FW_INLINE fw_vf fw_exp_of_sum(fw_vf high, fw_vf low) {
#if defined(FW_AVX512)
    __mmask16 kept = _mm512_cmp_ps_mask(high, fw_vf_splat(-104.0f), _CMP_NLT_UQ);
#else
    fw_vi gone = high < -104.0f;
    high = (fw_vf)((fw_vi)high & ~gone);
#endif
    high = fw_vf_at_most(high, 89.0f);
    fw_vf n = fw_nearest(high + low, 1.442695f), r = fw_less_ln2(high, low, n);
    fw_vf p = fw_horner(fw_horner(fw_vf_splat(8.29021e-3f), r, 4.1898496e-2f), r, 1.6667642e-1f);
    p = fw_horner(fw_horner(fw_horner(p, r, 4.9999145e-1f), r, 9.999997e-1f), r, 1.0f);
#if defined(FW_AVX512)
    return _mm512_maskz_scalef_ps(kept, p, n);
#else
    /* Two factors reach the subnormals and infinity. */
    fw_vu whole = (fw_vu)(n + (0x1.8p23f + 254)), half = whole >> 1;
    return p * (fw_vf)(half << 23) * (fw_vf)((fw_vi)((whole - half) << 23) & ~gone);
#endif
}

FW_INLINE fw_vf fw_vf_exp(fw_vf x) { return fw_exp_of_sum(x, fw_vf_splat(-0.0f)); }

FW_FUNCTION fw_vf fw_vf_expm1(fw_vf x) {
    fw_vf clamped = fw_vf_at_least(fw_vf_at_most(x, 89.0f), -20.0f);
    fw_vf n = fw_nearest(clamped, 1.442695f), r = fw_less_ln2(clamped, fw_vf_splat(-0.0f), n);
    fw_vf p = fw_horner(fw_horner(fw_vf_splat(1.3882507e-3f), r, 8.366596e-3f), r, 4.16672e-2f);
    p = fw_vf_fma(fw_horner(fw_horner(p, r, 1.6666543e-1f), r, 4.9999997e-1f), r * r, r);
    /* 2^n p + 2^n - 1, by halves, since 2^128 overflows. */
    fw_vf half = fw_power_of_two(n - 1.0f);
    return fw_vf_select(fw_vf_abs(x) < 0x1p-25f, x, fw_vf_fma(half, p, half - 0.5f) * 2.0f);
}

/* x P(x^2) / Q(x^2). Past the fitted range the quotient is constant, so the result grows until it is clamped. */
FW_INLINE fw_vf fw_vf_tanh(fw_vf x) {
    fw_vf s = fw_vf_at_most(x * x, 81.0f);
    fw_vf p = fw_horner(fw_horner(fw_vf_splat(1.3384296e-8f), s, 2.0635825e-5f), s, 3.4974578e-3f);
    fw_vf q = fw_horner(fw_horner(fw_vf_splat(7.7902513e-7f), s, 3.2885178e-4f), s, 2.5884362e-2f);
    p = fw_horner(fw_horner(p, s, 1.3382688e-1f), s, 1.0f);
    q = fw_horner(fw_horner(q, s, 4.6716008e-1f), s, 1.0f);
    return fw_vf_at_least(fw_vf_at_most(x * p / q, 1.0f), -1.0f);
}

/* x P(x^2) / Q(x^2). Past the fitted range the quotient is constant, so the result grows until it is clamped. */
FW_INLINE fw_vf fw_vf_erf(fw_vf x) {
    fw_vf s = fw_vf_at_most(x * x, 15.3f);
    fw_vf p = fw_horner(fw_horner(fw_vf_splat(2.0538846e-6f), s, 2.8433933e-4f), s, 3.742844e-3f);
    fw_vf q = fw_horner(fw_horner(fw_vf_splat(3.810229e-5f), s, 1.156933e-3f), s, 1.4924017e-2f);
    p = fw_horner(fw_horner(fw_horner(p, s, 5.2679326e-2f), s, 1.8987964e-1f), s, 1.1283792f);
    q = fw_horner(fw_horner(fw_horner(q, s, 1.1389143e-1f), s, 5.016094e-1f), s, 1.0f);
    return fw_vf_at_least(fw_vf_at_most(x * p / q, 1.0f), -1.0f);
}

/* exp(-a^2) P(a) / Q(a) for a = |x|. The square is split, since its rounding would cost up to 50 ulp. */
FW_INLINE fw_vf fw_vf_erfc(fw_vf x) {
    fw_vf a = fw_vf_at_most(fw_vf_abs(x), 10.25f), head = (fw_vf)((fw_vi)a & -0x1000);
    fw_vf p = fw_horner(fw_horner(fw_vf_splat(3.2554496e-2f), a, 2.2815073e-1f), a, 7.294523e-1f);
    fw_vf q = fw_horner(fw_horner(fw_vf_splat(5.7700627e-2f), a, 4.0441355e-1f), a, 1.3213328f);
    p = fw_horner(fw_horner(p, a, 1.2364545f), a, 1.0f);
    q = fw_horner(fw_horner(fw_horner(q, a, 2.397874f), a, 2.364834f), a, 1.0f);
    fw_vf tail = fw_exp_of_sum(-head * head, (head - a) * (head + a)) * (p / q);
    return fw_vf_select(x < 0.0f, 2.0f - tail, tail);
}

/* The f for which a positive, finite x is (1 + f) 2^exponent, with 1 + f between sqrt(1/2) and sqrt(2). */
FW_INLINE fw_vf fw_fraction(fw_vf x, fw_vf *exponent) {
    fw_vi subnormal = x < 0x1p-126f;
    fw_vu bits = (fw_vu)fw_vf_select(subnormal, x * 0x1p23f, x) - 0x3f3504f3;
    *exponent = __builtin_convertvector(((fw_vi)bits >> 23) - (subnormal & 23), fw_vf);
    return (fw_vf)((bits & 0x7fffff) + 0x3f3504f3) - 1.0f;
}

/* log(1 + f) is 2 atanh(s) for s = f / (2 + f), and 2 s = f - s f. */
FW_FUNCTION fw_vf fw_vf_log(fw_vf x) {
    fw_vf e, f = fw_fraction(x, &e), s = f / (f + 2.0f), z = s * s;
    fw_vf p = fw_horner(fw_horner(fw_vf_splat(2.9872152e-1f), z, 3.9977527e-1f), z, 6.6666776e-1f);
    fw_vf small = fw_vf_fma(s, fw_vf_fma(p, z, -f), e * 1.4286068e-6f) + f;
    fw_vf special = fw_vf_select(x == 0.0f, fw_vf_splat(-INFINITY), fw_vf_select(x < 0.0f, fw_vf_splat(NAN), x));
    return fw_vf_select((x > 0.0f) & (x < INFINITY), fw_vf_fma(e, fw_vf_splat(0x1.62e4p-1f), small), special);
}

/* The logarithm of the rounded sum, corrected to first order for that rounding. */
FW_FUNCTION fw_vf fw_vf_log1p(fw_vf x) {
    fw_vf sum = x + 1.0f, correction = (x - (sum - 1.0f)) / sum;
    correction = (fw_vf)((fw_vi)correction & (sum > 0.0f) & (sum < 0x1p24f));
    return fw_vf_select(sum == 1.0f, x, fw_vf_log(sum) + correction);
}

/* exp(y log x), with the product in doubles. Lanes whose base is not positive, or that are not finite, call libm. */
FW_FUNCTION fw_vf fw_vf_pow(fw_vf x, fw_vf y) {
    fw_vf e;
    fw_vd f = __builtin_convertvector(fw_fraction(x, &e), fw_vd), s = f / (f + 2.0), z = s * s;
    fw_vd series = ((((z * (2.0 / 11) + 2.0 / 9) * z + 2.0 / 7) * z + 2.0 / 5) * z + 2.0 / 3) * z + 2.0;
    fw_vd logarithm = s * series + __builtin_convertvector(e, fw_vd) * 0.6931471805599453;
    fw_vd product = logarithm * __builtin_convertvector(y, fw_vd);
    fw_vf high = __builtin_convertvector(product, fw_vf);
    fw_vf low = __builtin_convertvector(product - __builtin_convertvector(high, fw_vd), fw_vf);
    fw_vf power = fw_exp_of_sum(high, (fw_vf)((fw_vi)low & (fw_vf_abs(high) < 128.0f)));
    fw_vi special = ~((x > 0.0f) & (x < INFINITY) & (fw_vf_abs(y) < INFINITY));
    if (!fw_any(special)) return power;
    return FW_EACH(fw_vf, special[fw_l] ? (float)pow(x[fw_l], y[fw_l]) : power[fw_l]);
}

/* sin(x + quarters pi / 2). The reduction is in doubles, and is exact enough below 2^20. Larger lanes call libm. */
FW_FUNCTION fw_vf fw_sine(fw_vf x, int quarters) {
    fw_vd wide = __builtin_convertvector(x, fw_vd), n = wide * 0.6366197723675814 + 0x1.8p52 - 0x1.8p52;
    fw_vf r = __builtin_convertvector(wide - n * 0x1.921fb544p0 - n * 0x1.0b4611a626331p-34, fw_vf), z = r * r;
    fw_vu quadrant = (fw_vu)(__builtin_convertvector(n, fw_vf) + 0x1.8p23f) + (uint32_t)quarters;
    fw_vf odd = fw_horner(fw_horner(fw_vf_splat(-1.9516806e-4f), z, 8.332174e-3f), z, -1.6666655e-1f);
    fw_vf even = fw_horner(fw_horner(fw_vf_splat(2.4389825e-5f), z, -1.3886758e-3f), z, 4.1666623e-2f);
    odd = fw_vf_select(z == 0.0f, r, fw_vf_fma(odd * z, r, r));
    even = fw_horner(fw_horner(even, z, -0.5f), z, 1.0f);
    fw_vf sine = (fw_vf)((fw_vu)fw_vf_select((quadrant & 1) == 0, odd, even) ^ (quadrant >> 1 << 31));
    fw_vi large = fw_vf_abs(x) >= 0x1p20f;
    if (!fw_any(large)) return sine;
    return FW_EACH(fw_vf, !large[fw_l] ? sine[fw_l] : (float)(quarters ? cos(x[fw_l]) : sin(x[fw_l])));
}

FW_INLINE fw_vf fw_vf_sin(fw_vf x) { return fw_sine(x, 0); }

FW_INLINE fw_vf fw_vf_cos(fw_vf x) { return fw_sine(x, 1); }
